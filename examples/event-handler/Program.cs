// Pages pile up in memory: each subscribes to an event of a static object, which then keeps it alive.
namespace EventHandlers;

sealed class Theme
{
    public static readonly Theme Current = new();

    public event EventHandler? Changed;

    public void Change() => Changed?.Invoke(this, EventArgs.Empty);
}

sealed class Page
{
    readonly byte[] content = new byte[10 * 1024];

    public Page() => Theme.Current.Changed += Restyle;

    public void Unload() => Theme.Current.Changed -= Restyle;

    void Restyle(object? sender, EventArgs e) => content[0]++;
}

sealed class Site(bool unload)
{
    public void Serve()
    {
        var page = new Page();
        Theme.Current.Change();
        if (unload)
        {
            page.Unload(); // The fix.
        }
    }
}

static class Program
{
    static void Main(string[] args)
    {
        var demo = new Demo(args);
        var site = new Site(unload: demo.Fixed);
        while (demo.Running)
        {
            site.Serve();
            Thread.Sleep(20);
        }
    }
}
