// A WPF window that shows a ticker, and opens a log for each update. "bug" keeps each log open.
using System;
using System.Collections.Generic;
using System.IO;
using System.Windows;
using System.Windows.Controls;
using System.Windows.Interop;
using System.Windows.Media;
using System.Windows.Threading;

static class Program
{
    [STAThread]
    static void Main(string[] args)
    {
        var end = DateTime.UtcNow.AddSeconds(args.Length > 1 ? double.Parse(args[1]) : 8);
        RenderOptions.ProcessRenderMode = RenderMode.SoftwareOnly;
        var ticker = new Ticker(bug: args.Length > 0 && args[0] == "bug");
        var timer = new DispatcherTimer { Interval = TimeSpan.FromMilliseconds(40) };
        timer.Tick += (_, _) =>
        {
            ticker.Update();
            if (DateTime.UtcNow > end) ticker.Close();
        };
        timer.Start();
        new Application().Run(ticker);
        Console.WriteLine($"{ticker.Updates} updates");
    }
}

class Ticker(bool bug) : Window
{
    readonly List<FileStream> logs = new();
    public int Updates;

    public void Update()
    {
        Content = new Border { Background = Brushes.SteelBlue, Width = 10 + Updates++ % 100 };
        var log = File.OpenRead(typeof(Ticker).Assembly.Location); // LEAK
        if (bug) logs.Add(log);
        else log.Dispose();
    }
}
