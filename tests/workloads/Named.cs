// Each line "MILLISECONDS NAME" has a new thread of that name spend so much CPU, and stay.
using System;
using System.Diagnostics;
using System.Threading;

static class Named {
    static long state = 1;

    static void Spend(long milliseconds) {
        var process = Process.GetCurrentProcess();
        var end = process.TotalProcessorTime + TimeSpan.FromMilliseconds(milliseconds);
        for (; process.TotalProcessorTime < end; process.Refresh())
            for (int i = 0; i < 2000000; i++) state = (state ^ state >> 7) * 31 + i;
        Console.WriteLine("done");
        Thread.Sleep(Timeout.Infinite);
    }

    static void Main() {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;) {
            string[] words = line.Split(' ', 2);
            new Thread(() => Spend(long.Parse(words[0]))) {Name = words[1], IsBackground = true}.Start();
        }
    }
}
