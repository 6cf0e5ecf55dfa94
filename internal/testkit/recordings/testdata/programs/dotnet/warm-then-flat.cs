// Healthy: shards come up one by one, each with a journal, a flush timer and a thread. Then they only work.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.Threading;

var runFor = TimeSpan.FromSeconds(args.Length > 1 ? double.Parse(args[1]) : 8);
var end = DateTime.UtcNow + runFor;
var folder = Directory.CreateTempSubdirectory("shards");
var shards = new List<Shard>();
while (shards.Count < 24)
{
    shards.Add(new Shard(Path.Combine(folder.FullName, $"{shards.Count}.journal")));
    Thread.Sleep(runFor / 100);
}
for (int entry = 1000; DateTime.UtcNow < end; entry++)
{
    shards[entry % shards.Count].Post($"entry {entry}");
    Thread.Sleep(5);
}
if (!OperatingSystem.IsWindows()) folder.Delete(recursive: true); // Windows deletes no file that is open.

class Shard
{
    readonly BlockingCollection<string> inbox = new();
    readonly TextWriter journal;
    readonly Timer flusher;

    public Shard(string path)
    {
        journal = TextWriter.Synchronized(File.CreateText(path));
        flusher = new Timer(_ => journal.Flush(), null, 500, 500);
        new Thread(Work) { IsBackground = true }.Start();
    }

    public void Post(string entry) => inbox.Add(entry);

    void Work()
    {
        foreach (string entry in inbox.GetConsumingEnumerable()) journal.WriteLine(entry);
    }
}
