// Memory grows while the handle count stays flat: each download is held by a GCHandle that nobody frees.
using System.Runtime.InteropServices;

namespace GCHandles;

sealed class Download
{
    public readonly byte[] Buffer = new byte[64 * 1024];
}

sealed class Downloader(bool free)
{
    // Native code cannot hold a reference, so it gets a handle and passes that back when it is done.
    public IntPtr Begin()
    {
        var download = new Download();
        var handle = GCHandle.Alloc(download);
        return GCHandle.ToIntPtr(handle);
    }

    public void OnCompleted(IntPtr context)
    {
        var handle = GCHandle.FromIntPtr(context);
        var download = (Download)handle.Target!;
        Array.Clear(download.Buffer);
        if (free)
        {
            handle.Free(); // The fix.
        }
    }
}

static class Program
{
    static void Main(string[] args)
    {
        var demo = new Demo(args);
        var downloader = new Downloader(free: demo.Fixed);
        while (demo.Running)
        {
            var context = downloader.Begin();
            Thread.Sleep(40);
            downloader.OnCompleted(context);
        }
    }
}
