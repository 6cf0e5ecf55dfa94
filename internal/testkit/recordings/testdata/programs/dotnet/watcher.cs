// Each job waits for its result file with a watcher of its own.
using System;
using System.IO;
using System.Threading.Tasks;

var runFor = TimeSpan.FromSeconds(args.Length > 1 ? double.Parse(args[1]) : 8);
var end = DateTime.UtcNow + runFor;
var root = Directory.CreateTempSubdirectory("jobs");
var runner = new JobRunner(bug: args.Length > 0 && args[0] == "bug");
for (int job = 0; DateTime.UtcNow < end; job++)
{
    await runner.RunAsync(root.CreateSubdirectory($"job-{job}").FullName);
    await Task.Delay(runFor / 55);
}
Console.WriteLine($"{root.GetDirectories().Length} jobs");
root.Delete(recursive: true);

class JobRunner(bool bug)
{
    public async Task RunAsync(string folder)
    {
        var finished = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        var watcher = Watch(folder, finished);
        await File.WriteAllTextAsync(Path.Combine(folder, "result.done"), "ok");
        await finished.Task;
        if (!bug) watcher.Dispose();
    }

    static FileSystemWatcher Watch(string folder, TaskCompletionSource finished)
    {
        var watcher = new FileSystemWatcher(folder, "*.done") { EnableRaisingEvents = true }; // LEAK
        watcher.Created += (_, _) => finished.TrySetResult();
        return watcher;
    }
}
