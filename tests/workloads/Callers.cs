// Small programs whose every stack is known. Each line of input names one, and its milliseconds.
using System;
using System.Runtime.CompilerServices;

interface IShape { long Area(long x); }
class Square : IShape { [MethodImpl(MethodImplOptions.NoInlining)] public long Area(long x) => x * x; }
class Circle : IShape { [MethodImpl(MethodImplOptions.NoInlining)] public long Area(long x) => x * x * 3; }
class Line : IShape { [MethodImpl(MethodImplOptions.NoInlining)] public long Area(long x) => x; }

class Callers {
    static readonly IShape[] Shapes = { new Square(), new Circle(), new Line() };
    static readonly object[] Kept = new object[64];
    static long sum;

    [MethodImpl(MethodImplOptions.NoInlining)] static long C(long x) => x * 3;
    [MethodImpl(MethodImplOptions.NoInlining)] static long B(long x) => C(x) + 1;
    [MethodImpl(MethodImplOptions.NoInlining)] static long A(long x) => B(x) + 1;
    [MethodImpl(MethodImplOptions.NoInlining)] static long Measure(int i) => Shapes[i % 3].Area(i) + 1;
    [MethodImpl(MethodImplOptions.NoInlining)] static void Store(int i) { Kept[i % 64] = Shapes; sum++; }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Calls(long end) {
        for (int i = 0; i % 1000 != 0 || Environment.TickCount64 < end; i = i + 1 & 0xfffffff) {
            sum += A(i) + Measure(i);
            Store(i);
        }
    }

    // It is called too seldom to be compiled again, and so moves to optimized code while it runs.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Hot(long end) {
        long x = 1;
        while (Environment.TickCount64 < end)
            for (int i = 0; i < 100000; i++) x = x * 31 + (x >> 7);
        return x;
    }

    static void Main() {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null; Console.WriteLine("done")) {
            string[] words = line.Split(' ');
            long end = Environment.TickCount64 + long.Parse(words[1]);
            if (words[0] == "hot") sum += Hot(end);
            else Calls(end);
        }
    }
}
