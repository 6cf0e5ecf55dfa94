// A program that does as its arguments say, in turn, so that every count is exact and no test has to sleep.
//
//   work N      N rounds, each of 40 polls and then a collection. A poll leaves an event to the
//               finalizer, disposes of another, and leaks a GC handle to a page
//   raw N       N such rounds, in which a poll leaks an event from CreateEventW, and closes another
//   empty N     N such rounds, in which a poll leaks a GC handle that gets its target afterwards
//   threads N   runs N threads to their end, and lets them be collected
//   timer N     starts a timer, and waits until it has fired N times
//   traced -    waits until a recording has switched the runtime's events on
//   await FILE  waits for a file to appear
using System;
using System.Diagnostics.Tracing;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Steps
{
    // These keep each method on the stack, at its own lines.
    const MethodImplOptions AsWritten = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;
    static Timer timer;

    static void Main(string[] words)
    {
        for (int i = 0; i + 1 < words.Length; i += 2)
        {
            string argument = words[i + 1];
            switch (words[i])
            {
                case "work": Rounds(int.Parse(argument), Work); break;
                case "raw": Rounds(int.Parse(argument), Raw); break;
                case "empty": Rounds(int.Parse(argument), PinLater); break;
                case "threads": Repeat(int.Parse(argument), RunThread); Collect(); break;
                case "timer": StartTimer(int.Parse(argument)); break;
                case "traced": AwaitTracing(); break;
                case "await": Await(argument, () => File.Exists(argument)); break;
                default: throw new ArgumentException(words[i]);
            }
        }
    }

    static void Repeat(int times, Action step)
    {
        for (int i = 0; i < times; i++) step();
    }

    static void Rounds(int rounds, Action poll)
    {
        for (int i = 1; i <= rounds * 40; i++)
        {
            poll();
            Thread.Sleep(5);
            if (i % 40 == 0) Collect();
        }
    }

    static void Work()
    {
        Drop();
        Use();
        Pin();
    }

    static void Collect()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    [MethodImpl(AsWritten)]
    static void Drop() => new ManualResetEvent(false).Set();

    [MethodImpl(AsWritten)]
    static void Use() => new ManualResetEvent(false).Dispose();

    [MethodImpl(AsWritten)]
    static void Pin() => GCHandle.Alloc(new Page());

    [MethodImpl(AsWritten)]
    static void PinLater()
    {
        var handle = GCHandle.Alloc(null);
        handle.Target = new Page();
    }

    [MethodImpl(AsWritten)]
    static void Raw()
    {
        CloseHandle(CreateEventW(0, true, false, 0));
        CreateEventW(0, true, false, 0);
    }

    [MethodImpl(AsWritten)]
    static void RunThread()
    {
        var thread = new Thread(() => { });
        thread.Start();
        thread.Join();
    }

    [MethodImpl(AsWritten)]
    static void StartTimer(int firings)
    {
        var fired = new SemaphoreSlim(0);
        timer = new Timer(_ => fired.Release(), null, 20, 20);
        Repeat(firings, fired.Wait);
    }

    // The source of timer events is made with the first timer, and a recording enables it last.
    static void AwaitTracing()
    {
        new Timer(_ => { }, null, 60_000, Timeout.Infinite).Dispose();
        var source = EventSource.GetSources().Single(s => s.Name.EndsWith("FrameworkEventSource"));
        Await("tracing", source.IsEnabled);
    }

    static void Await(string what, Func<bool> happened)
    {
        Console.WriteLine($"waiting for {what} as {Environment.ProcessId}");
        for (int tries = 0; !happened(); tries++)
        {
            if (tries == 30_000) Environment.Exit(99);
            Thread.Sleep(20);
        }
    }

    [DllImport("kernel32")] static extern IntPtr CreateEventW(IntPtr security, bool manual, bool set, IntPtr name);
    [DllImport("kernel32")] static extern bool CloseHandle(IntPtr handle);
}

class Page;
