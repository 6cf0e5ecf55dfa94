// Threads pile up, all made by the thread pool: each finished job leaves a timer whose callback blocks.
namespace Timers;

sealed class Analyzer(bool dispose)
{
    Timer? timer;

    public void Start()
    {
        timer = new Timer(Analyze, null, dueTime: 0, period: 500);
    }

    public void Stop()
    {
        if (dispose)
        {
            timer?.Dispose(); // The fix.
        }
    }

    void Analyze(object? state) => Thread.Sleep(400);
}

static class Program
{
    static void Main(string[] args)
    {
        var demo = new Demo(args);
        // Left alone, the pool adds threads slowly, and the pile would take minutes to show.
        ThreadPool.SetMinThreads(workerThreads: 200, completionPortThreads: 1);
        while (demo.Running)
        {
            var analyzer = new Analyzer(dispose: demo.Fixed);
            analyzer.Start();
            Thread.Sleep(200);
            analyzer.Stop();
        }
    }
}
