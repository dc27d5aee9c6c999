import java.io.BufferedReader;
import java.io.InputStreamReader;

/** For each line, virtual threads fight over a monitor and allocate, for that many milliseconds. */
public class Contended {
    static final Object lock = new Object();
    static volatile Object kept;

    static void work(long end) {
        while (System.nanoTime() < end) {
            kept = new long[20000];
            synchronized (lock) {
                Thread.yield();
            }
        }
    }

    static void down(int depth, long end) {
        if (depth == 0) work(end);
        else down(depth - 1, end);
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; System.out.println("done")) {
            long end = System.nanoTime() + Long.parseLong(line) * 1000000;
            Thread[] threads = new Thread[8];
            Runnable task = () -> down(20, end);
            for (int i = 0; i < threads.length; i++)
                threads[i] = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
            for (Thread thread : threads) thread.join();
        }
    }
}
