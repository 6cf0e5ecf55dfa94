// A busy program with no leak. It does the things that are easily mistaken for one.
using System.Net;
using System.Net.Sockets;
using System.Text;

namespace Healthy;

sealed record Quote(int Id, string Text);

/// <summary>Grows until it is full, then drops its oldest entry for each new one.</summary>
sealed class BoundedCache(int capacity)
{
    readonly Dictionary<int, Quote> quotes = [];
    readonly Queue<int> order = [];

    public void Add(Quote quote)
    {
        lock (quotes)
        {
            quotes.Add(quote.Id, quote);
            order.Enqueue(quote.Id);
            if (order.Count > capacity)
            {
                quotes.Remove(order.Dequeue());
            }
        }
    }
}

/// <summary>Answers one HTTP request on each loopback connection.</summary>
sealed class QuoteServer : IDisposable
{
    readonly TcpListener listener = new(IPAddress.Loopback, 0);

    public Uri Start()
    {
        listener.Start();
        _ = AcceptAsync();
        return new Uri($"http://{listener.LocalEndpoint}/");
    }

    public void Dispose() => listener.Dispose();

    async Task AcceptAsync()
    {
        while (true)
        {
            _ = AnswerAsync(await listener.AcceptTcpClientAsync());
        }
    }

    static async Task AnswerAsync(TcpClient client)
    {
        using (client)
        {
            using var reader = new StreamReader(client.GetStream());
            while (!string.IsNullOrEmpty(await reader.ReadLineAsync()))
            {
            }
            await client.GetStream().WriteAsync("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 5\r\n\r\nhello"u8.ToArray());
        }
    }
}

sealed class Worker(HttpClient http, BoundedCache cache)
{
    static int lastId;

    public async Task RunAsync(Demo demo)
    {
        await using var log = new FileStream(Path.GetTempFileName(), FileMode.Create, FileAccess.Write, FileShare.None, 0,
            FileOptions.Asynchronous | FileOptions.DeleteOnClose);
        while (demo.Running)
        {
            using var timeout = new CancellationTokenSource(TimeSpan.FromSeconds(60));
            var text = await http.GetStringAsync("quote", timeout.Token);
            var template = await File.ReadAllBytesAsync(typeof(Worker).Assembly.Location, timeout.Token);
            var checksum = await Task.Run(() => template.Sum(b => b));
            await log.WriteAsync(Encoding.UTF8.GetBytes($"{text} {checksum}\n"), timeout.Token);
            cache.Add(new Quote(Interlocked.Increment(ref lastId), text));
            await TimeOutAsync();
        }
    }

    static async Task TimeOutAsync()
    {
        try
        {
            await new TaskCompletionSource().Task.WaitAsync(TimeSpan.FromMilliseconds(30));
        }
        catch (TimeoutException)
        {
        }
    }
}

static class Program
{
    static int heartbeats;

    static async Task Main(string[] args)
    {
        var demo = new Demo(args);
        using var server = new QuoteServer();
        using var http = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = server.Start() };
        using var fast = new Timer(_ => Interlocked.Increment(ref heartbeats), null, 0, 100);
        using var slow = new Timer(_ => Interlocked.Increment(ref heartbeats), null, 0, 1000);
        var cache = new BoundedCache(capacity: 100);
        await Task.WhenAll(Enumerable.Range(0, 4).Select(_ => new Worker(http, cache).RunAsync(demo)));
    }
}
