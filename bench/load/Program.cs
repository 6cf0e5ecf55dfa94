// Workloads for the benchmarks: load MODE COUNT. It prints the nanoseconds that the work took,
// then stays alive until its input closes, so that a snapshot can be taken.
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Load;

sealed class Node(Node? next)
{
    public readonly Node? Next = next;
    public readonly long Value = 1;
}

static class Program
{
    static Node? kept;

    static void Main(string[] args)
    {
        var path = typeof(Program).Assembly.Location;
        Action<int> step = args[0] switch
        {
            "mixed" => i => Left(i, depth: 6),
            "heap" => _ => kept = new Node(kept),
            "allocate" => _ => kept = new Node(null),
            "gchandle" => _ => GCHandle.Alloc(path).Free(),
            "file" => _ => ReadOneByte(path),
            _ => throw new ArgumentException("the modes are mixed, heap, allocate, gchandle and file"),
        };
        var count = int.Parse(args[1]);
        var clock = Stopwatch.StartNew();
        for (var i = 0; i < count; i++)
        {
            step(i);
        }
        Console.WriteLine(clock.Elapsed.Ticks * TimeSpan.NanosecondsPerTick);
        Console.In.ReadToEnd();
    }

    static void ReadOneByte(string path)
    {
        using var file = File.OpenRead(path);
        file.ReadByte();
    }

    // Each of the low six bits of i picks Left or Right, which makes 64 stacks.
    // Without optimization the calls are neither inlined nor turned into jumps.
    [MethodImpl(MethodImplOptions.NoOptimization)]
    static void Left(int i, int depth)
    {
        if (depth == 0) Hold(i);
        else if ((i >> (depth - 1) & 1) == 0) Left(i, depth - 1);
        else Right(i, depth - 1);
    }

    [MethodImpl(MethodImplOptions.NoOptimization)]
    static void Right(int i, int depth)
    {
        if (depth == 0) Hold(i);
        else if ((i >> (depth - 1) & 1) == 0) Left(i, depth - 1);
        else Right(i, depth - 1);
    }

    // One handle in 1,001 leaks, evenly over the stacks.
    [MethodImpl(MethodImplOptions.NoOptimization)]
    static void Hold(int i)
    {
        var handle = GCHandle.Alloc(new Node(null));
        if (i % 1001 != 0) handle.Free();
    }
}
