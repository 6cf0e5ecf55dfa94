// A worker service in which each run leaks through another holder. The first argument names the run.
// "healthy" does all the same jobs, and cleans up after each.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Text.Json;
using System.Threading;
using System.Threading.Tasks;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Primitives;

var builder = Host.CreateApplicationBuilder();
builder.Logging.SetMinimumLevel(LogLevel.Warning);
builder.Services.AddSingleton(new Run(args[0])).AddSingleton<RateFeed>().AddSingleton<Replies>().AddSingleton<Baskets>();
builder.Services.AddScoped<PricingSession>().AddScoped<Tenants>().AddScoped<Tracing>().AddScoped<Theme>().AddScoped<Receipts>();
builder.Services.AddScoped<Scratch>().AddScoped<Transfers>().AddHostedService<Worker>();
await builder.Build().RunAsync();

record Run(string Name)
{
    public bool Is(string name) => Name == name;
}

class Worker(IServiceScopeFactory scopes, IHostApplicationLifetime lifetime) : BackgroundService
{
    protected override async Task ExecuteAsync(CancellationToken stopping)
    {
        var clock = Stopwatch.StartNew();
        for (int job = 1; job <= 480; job++)
        {
            await Task.Delay((int)Math.Max(1, job * 1000 / 60 - clock.ElapsedMilliseconds));
            using var scope = scopes.CreateScope();
            var services = scope.ServiceProvider;
            services.GetRequiredService<PricingSession>().Open();
            services.GetRequiredService<Tenants>().Greet(job);
            services.GetRequiredService<Tracing>().Step(job);
            services.GetRequiredService<Theme>().Follow();
            services.GetRequiredService<Receipts>().Print(job);
            services.GetRequiredService<Scratch>().Use(job);
            services.GetRequiredService<Replies>().Ask(job);
            services.GetRequiredService<Transfers>().Start(stopping);
            services.GetRequiredService<Baskets>().Visit(job);
        }
        lifetime.StopApplication();
    }
}

class RateFeed
{
    public event Action<decimal> RateChanged;
    public event EventHandler Closed;

    public void Publish(decimal rate) => RateChanged?.Invoke(rate);
    public void Close() => Closed?.Invoke(this, EventArgs.Empty);
}

class PricingSession(Run run, RateFeed feed) : IDisposable
{
    readonly byte[] quotes = new byte[4096];

    public void Open()
    {
        feed.Closed += OnClosed;
        feed.RateChanged += Reprice;
    }

    void Reprice(decimal rate) => quotes[0] = (byte)rate;
    void OnClosed(object sender, EventArgs e) => quotes[0] = 0;

    public void Dispose()
    {
        feed.Closed -= OnClosed;
        if (!run.Is("event")) feed.RateChanged -= Reprice;
    }
}

class Tenants(Run run, ILoggerFactory loggers)
{
    public void Greet(int job)
    {
        var general = loggers.CreateLogger("Tenants");
        var log = run.Is("logger") ? loggers.CreateLogger($"Tenant.{job}") : general;
        log.LogDebug("Job {Job}", job);
    }
}

class Tracing(Run run)
{
    public void Step(int job)
    {
        using (var whole = new Activity("job").Start()) whole.SetTag("job", job);
        var step = new Activity("step").SetTag("job", job).Start();
        if (!run.Is("activity")) step.Stop();
    }
}

class Theme(Run run, IConfiguration configuration) : IDisposable
{
    readonly string[] colours = new string[64];
    IDisposable following;

    public void Follow()
    {
        following = ChangeToken.OnChange(configuration.GetReloadToken, Reload);
    }

    void Reload() => colours[0] = configuration["colour"];

    public void Dispose()
    {
        if (!run.Is("change-token")) following.Dispose();
    }
}

record Receipt(int Job, string Text);

class Receipts(Run run)
{
    static readonly JsonSerializerOptions Shared = new() { WriteIndented = true };
    static readonly ConcurrentDictionary<JsonSerializerOptions, int> Uses = new();

    public string Print(int job)
    {
        var options = Shared;
        if (run.Is("json-options")) options = new JsonSerializerOptions { WriteIndented = true };
        Uses.AddOrUpdate(options, 1, (_, uses) => uses + 1);
        return JsonSerializer.Serialize(new Receipt(job, "paid"), options);
    }
}

class Page(int job)
{
    public byte[] Bytes { get; } = new byte[1000 + job];
}

class Scratch(Run run)
{
    [ThreadStatic] static List<Page> pages;

    public void Use(int job)
    {
        pages ??= new List<Page>();
        pages.Add(new Page(job));
        if (!run.Is("thread-static")) pages.Clear();
    }
}

class Replies(Run run)
{
    readonly TaskCompletionSource lost = new();

    public void Ask(int job) => _ = AwaitReplyAsync(run.Is("never-ends") && job % 4 == 0 ? lost.Task : Task.Delay(5));

    async Task AwaitReplyAsync(Task reply)
    {
        var buffer = new byte[512];
        await Task.Yield();
        await reply;
        buffer[0] = 1;
    }
}

class Upload
{
    readonly byte[] block = new byte[700];
    public void Abort() => block[0] = 0;
}

class Download
{
    readonly byte[] block = new byte[900];
    public void Abort() => block[0] = 0;
}

class Transfers(Run run)
{
    public void Start(CancellationToken stopping)
    {
        var up = stopping.Register(new Upload().Abort);
        var down = stopping.Register(new Download().Abort);
        if (run.Is("two-in-one-list")) return;
        up.Dispose();
        down.Dispose();
    }
}

record Basket(int Job, byte[] Items);

class Baskets(Run run)
{
    readonly Dictionary<int, Basket> open = new();

    public void Visit(int job)
    {
        for (int member = 0; member < 4; member++) open[job * 10 + member] = new Basket(job, new byte[300]);
        for (int member = 0; member < 4; member++) open.Remove((job - 20) * 10 + member);
        if (job % 3 == 0) AddGuest(job);
        if (!run.Is("two-writers")) open.Remove(-job);
    }

    void AddGuest(int job)
    {
        open.Add(-job, new Basket(job, new byte[300]));
    }
}
