import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;

/** Each line "MILLISECONDS NAME" has a new thread of that name spend so much CPU, and stay. */
public class Named {
    static volatile long state = 1;

    static void spend(long milliseconds) {
        java.lang.management.ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        for (long x = state; threads.getCurrentThreadCpuTime() < milliseconds * 1000000; state = x)
            for (int i = 0; i < 200000; i++) x = (x ^ x >>> 7) * 31 + i;
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ", 2);
            Runnable work = () -> {
                spend(Long.parseLong(words[0]));
                System.out.println("done");
                while (true) java.util.concurrent.locks.LockSupport.park();
            };
            Thread thread = new Thread(work, words[1]);
            thread.setDaemon(true);
            thread.start();
        }
    }
}
