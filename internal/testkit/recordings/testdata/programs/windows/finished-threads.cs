// Each job runs on a thread of its own. "bug" keeps every finished Thread in a history, and with it the runtime's handles.
using System;
using System.Collections.Generic;
using System.Threading;

var runFor = TimeSpan.FromSeconds(args.Length > 1 ? double.Parse(args[1]) : 8);
var end = DateTime.UtcNow + runFor;
var scheduler = new Scheduler(bug: args.Length > 0 && args[0] == "bug");
while (DateTime.UtcNow < end)
{
    scheduler.Run(() => Thread.Sleep(5));
    Thread.Sleep(runFor / 120);
}
Console.WriteLine($"{scheduler.Jobs} jobs");

class Scheduler(bool bug)
{
    readonly List<Thread> history = new();
    public int Jobs;

    public void Run(ThreadStart job)
    {
        var worker = new Thread(job);
        worker.Start(); // LEAK
        worker.Join();
        if (bug) history.Add(worker); // LEAK
        Jobs++;
    }
}
