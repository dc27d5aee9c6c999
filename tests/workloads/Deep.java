import java.io.BufferedReader;
import java.io.InputStreamReader;

/** For each line, works for half a second under that many calls of down(). */
public class Deep {
    static long state;

    static void work() {
        for (int i = 0; i < 100000; i++) state = state * 31 + i;
    }

    static long down(int depth, long a, long b, long c) {
        if (depth > 1) return down(depth - 1, b, c, a) + a + b + c;
        for (long end = System.nanoTime() + 500000000; System.nanoTime() < end; ) work();
        return 0;
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; System.out.println("done"))
            down(Integer.parseInt(line), 1, 2, 3);
    }
}
