import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** For each line of input, spends that many milliseconds of CPU in heavy() and light(), at 3:1. */
public class Ratio {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static long state = 1;

    static void heavy(long milliseconds) {
        long x = state;
        for (long end = now() + milliseconds * 1000000; now() < end; )
            for (int i = 0; i < 200000; i++) x = (x ^ x >>> 7) * 31 + i;
        state = x;
    }

    static void light(long milliseconds) {
        long x = state;
        for (long end = now() + milliseconds * 1000000; now() < end; )
            for (int i = 0; i < 200000; i++) x = (x ^ x >>> 9) * 33 + i;
        state = x;
    }

    static long now() {
        return THREADS.getCurrentThreadCpuTime();
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        long turn = Long.getLong("turn", 10); // milliseconds; each call overshoots by one inner loop
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; System.out.println("done")) {
            for (long left = Long.parseLong(line); left > 0; left -= 4 * turn) {
                heavy(3 * turn);
                light(turn);
            }
        }
    }
}
