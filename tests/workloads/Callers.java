import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.security.MessageDigest;

/**
 * Small programs whose every stack is known. Each line of input names one, and the milliseconds for
 * which it is to run. Run it with no inlining of this class's methods.
 */
public class Callers {
    interface Shape { long area(long x); }
    static class Square implements Shape { public long area(long x) { return x * x; } }
    static class Circle implements Shape { public long area(long x) { return x * x * 3; } }
    static class Line implements Shape { public long area(long x) { return x; } }

    static final Shape[] SHAPES = {new Square(), new Circle(), new Line()};
    static final byte[] FROM = new byte[4096], TO = new byte[4096];
    static final Object[] KEPT = new Object[1 << 16];
    static double sum;

    // These leave old return addresses on the stack below wave(), which alone calls the stubs.
    static double c(double x) { return x * 0.5; }
    static double b(double x) { return c(x) + 1; }
    static double a(double x) { return b(x) + 1; }
    static double wave(double x) { return Math.sin(x) + Math.cos(x); }
    static long measure(int i) { return SHAPES[i % 3].area(i); }
    static void copy(int i) { System.arraycopy(FROM, 0, TO, 0, 100 + i % 8); }
    static double interpreted(int i) { return c(i) + 1; }

    static void calls(int i) {
        sum += a(i) + wave(i) + measure(i) + interpreted(i);
        copy(i);
    }

    static void hash(MessageDigest digest) { digest.update(FROM); }

    static void allocate(int i) {
        Object[] old = (Object[]) KEPT[i * 7919 & 0xffff];
        KEPT[i * 31 & 0xffff] = new Object[] {old == null ? null : old[1], new int[16]};
    }

    static long work(long x) {
        for (int i = 0; i < 200000; i++) x = x * 31 + (x >>> 7);
        return x;
    }

    static long down(int depth, long x) {
        if (depth > 0) return down(depth - 1, x) + 1;
        for (int i = 0; i < 20; i++) {
            Thread.yield();
            x = work(x);
        }
        return x;
    }

    static void task(long end) {
        while (System.nanoTime() < end) sum += down(20, end);
    }

    static void virtual(long end) throws Exception {
        Runnable task = () -> task(end);
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }

    static void run(String program, long end) throws Exception {
        MessageDigest digest = MessageDigest.getInstance("SHA-512");
        boolean hashes = program.equals("hash"), allocates = program.equals("allocate");
        if (program.equals("virtual")) virtual(end);
        for (int i = 0; i % 1000 != 0 || System.nanoTime() < end; i = i + 1 & 0xfffffff) {
            if (hashes) hash(digest);
            else if (allocates) allocate(i);
            else calls(i);
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; System.out.println("done")) {
            String[] words = line.split(" ");
            run(words[0], System.nanoTime() + Long.parseLong(words[1]) * 1000000);
        }
    }
}
