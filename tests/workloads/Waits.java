import java.io.BufferedReader;
import java.io.InputStreamReader;

/** For each line, waits that often in two methods, and says how many nanoseconds each has taken. */
public class Waits {
    static long nap(long milliseconds) throws Exception {
        long began = System.nanoTime();
        Thread.sleep(milliseconds);
        return System.nanoTime() - began;
    }

    static long slow() throws Exception { return nap(60); }

    static long quick() throws Exception { return nap(10) + nap(10); }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            long slow = 0, quick = 0;
            for (int i = Integer.parseInt(line); i > 0; i--) {
                slow += slow();
                quick += quick();
            }
            System.out.println(slow + " " + quick);
        }
    }
}
