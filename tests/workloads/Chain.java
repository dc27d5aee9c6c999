import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/**
 * For each line of input, runs loop, Outer, Middle and Inner for that many milliseconds of CPU.
 * Calls are short, so that many samples fall in prologues, and have three receivers, so that they
 * are not inlined.
 */
public class Chain {
    abstract static class Link {
        Link[] next;

        abstract long run(long x, int i);
    }

    static class OuterA extends Link { long run(long x, int i) { return next[i % 3].run(x * 3, i + 1) + 1; } }
    static class OuterB extends Link { long run(long x, int i) { return next[i % 3].run(x * 5, i + 1) + 2; } }
    static class OuterC extends Link { long run(long x, int i) { return next[i % 3].run(x * 7, i + 1) + 3; } }
    static class MiddleA extends Link { long run(long x, int i) { return next[i / 3 % 3].run(x * 3, i) + 1; } }
    static class MiddleB extends Link { long run(long x, int i) { return next[i / 3 % 3].run(x * 5, i) + 2; } }
    static class MiddleC extends Link { long run(long x, int i) { return next[i / 3 % 3].run(x * 7, i) + 3; } }
    static class InnerA extends Link { long run(long x, int i) { return (x ^ x >>> 7) * 31 + i; } }
    static class InnerB extends Link { long run(long x, int i) { return (x ^ x >>> 9) * 33 + i; } }
    static class InnerC extends Link { long run(long x, int i) { return (x ^ x >>> 11) * 35 + i; } }

    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static long state;

    static Link[] level(Link[] next, Link... links) {
        for (Link link : links) link.next = next;
        return links;
    }

    static void loop(Link[] outer, long milliseconds) {
        long end = THREADS.getCurrentThreadCpuTime() + milliseconds * 1000000;
        while (THREADS.getCurrentThreadCpuTime() < end)
            for (int i = 0; i < 100000; i++) state = outer[i / 9 % 3].run(state, i);
    }

    public static void main(String[] arguments) throws Exception {
        Link[] inner = level(null, new InnerA(), new InnerB(), new InnerC());
        Link[] middle = level(inner, new MiddleA(), new MiddleB(), new MiddleC());
        Link[] outer = level(middle, new OuterA(), new OuterB(), new OuterC());
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; System.out.println("done"))
            loop(outer, Long.parseLong(line));
    }
}
