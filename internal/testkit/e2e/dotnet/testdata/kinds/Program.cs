// One kind of bug for each name in the first argument. With "fixed" after it, the bug is mended, or for "dropped" made worse.
using System;
using System.Collections.Generic;
using System.IO;
using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

static class Kinds
{
    static bool mended;
    static readonly List<object> kept = new();
    static readonly CancellationTokenSource lifetime = new();

    static void Main(string[] args)
    {
        mended = args.Length > 1;
        Action work = args[0] switch
        {
            "two-lines" => TwoLines, "busy-type" => BusyType, "dropped" => Dropped, "added" => AddedInBatches,
            "registered" => Registered, "watcher" => Watcher, _ => Listen(),
        };
        Console.WriteLine("ready");
        for (var end = DateTime.UtcNow.AddSeconds(8); DateTime.UtcNow < end; Thread.Sleep(args[0] == "watcher" ? 200 : 20)) work();
    }

    static void TwoLines()
    {
        var left = GCHandle.Alloc(new float[256], GCHandleType.Pinned); // two-lines
        var right = GCHandle.Alloc(new float[128], GCHandleType.Pinned); // two-lines
        if (mended) left.Free();
    }

    static byte[] scratch;

    static void BusyType()
    {
        for (int i = 0; i < 12; i++) Scribble(i);
        GCHandle.Alloc(new byte[256], GCHandleType.Pinned); // busy-type
    }

    static void Scribble(int size) => scratch = new byte[size + 1];

    static void Dropped()
    {
        var stream = File.OpenRead(Environment.ProcessPath); // dropped
        if (mended) kept.Add(stream);
    }

    sealed class Entry
    {
        public void Abort() { }
    }

    static Entry NewEntry() => new();

    static void Added()
    {
        var entry = NewEntry();
        scratch = new byte[2000];
        kept.Add(entry); // added
        if (mended && kept.Count > 1) kept.RemoveAt(0);
    }

    // The runtime may skip the list's array until it has 10,000 bytes.
    static void AddedInBatches()
    {
        for (int i = 0; i < 8; i++) Added();
    }

    static void Registered()
    {
        var entry = NewEntry();
        lifetime.Token.Register(entry.Abort); // registered
    }

    static void Watcher()
    {
        var watcher = new FileSystemWatcher(AppContext.BaseDirectory); // watcher
        kept.Add(watcher);
        watcher.EnableRaisingEvents = true;
    }

    static Action Listen()
    {
        var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        _ = Serve(listener);
        return () =>
        {
            using var client = new TcpClient();
            client.Connect((IPEndPoint)listener.LocalEndpoint);
        };
    }

    static async Task Serve(TcpListener listener)
    {
        while (true)
        {
            await listener.AcceptTcpClientAsync(); // accepted
        }
    }
}
