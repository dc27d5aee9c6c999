import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * For each line of input, reads the clock for that many milliseconds under a stack as deep as a
 * compiler's, and answers with the nanoseconds for which something else had the processor.
 */
public class Stolen {
    static final int DEPTH = 80;
    static final long SHORTEST = 1000, LONGEST = 300000; // a longer pause is the scheduler's

    static long watch(long milliseconds) {
        long stolen = 0, last = System.nanoTime();
        for (long end = last + milliseconds * 1000000; last < end; ) {
            long pause = System.nanoTime() - last;
            if (pause > SHORTEST && pause < LONGEST) stolen += pause;
            last += pause;
        }
        return stolen;
    }

    static long descend(int depth, long milliseconds) {
        return depth == 0 ? watch(milliseconds) : descend(depth - 1, milliseconds) + 1;
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (int i = 0; i < 20000; i++) descend(DEPTH, 0);
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; )
            System.out.println(descend(DEPTH, Long.parseLong(line)));
    }
}
