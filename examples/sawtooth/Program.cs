// The handle count climbs, then drops at each garbage collection: Poll leaves its file to the finalizer.
namespace Sawtooth;

sealed class StatusPoller(string path, bool dispose)
{
    public int Poll()
    {
        var file = new FileStream(path, FileMode.Open, FileAccess.Read);
        // Buffers this large bring on a collection every few dozen polls.
        var length = file.Read(new byte[85 * 1024]);
        if (dispose)
        {
            file.Dispose(); // The fix. In real code, write `using var file = ...`.
        }
        return length;
    }
}

static class Settings
{
    // This opens as many files as Poll does, and is innocent.
    public static int Reload(string path)
    {
        using var file = new FileStream(path, FileMode.Open, FileAccess.Read);
        return file.ReadByte();
    }
}

static class Program
{
    static void Main(string[] args)
    {
        var demo = new Demo(args);
        var path = typeof(Program).Assembly.Location;
        var poller = new StatusPoller(path, dispose: demo.Fixed);
        while (demo.Running)
        {
            poller.Poll();
            Settings.Reload(path);
            Thread.Sleep(10);
        }
    }
}
