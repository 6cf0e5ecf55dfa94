// A hook is run after every job and its output collected. The pipes outlive the child.
using System;
using System.Diagnostics;
using System.Threading.Tasks;

var hooks = new HookRunner(bug: args.Length > 0 && args[0] == "bug");
var runFor = TimeSpan.FromSeconds(args.Length > 1 ? double.Parse(args[1]) : 8);
var end = DateTime.UtcNow + runFor;
int passed = 0;
while (DateTime.UtcNow < end)
{
    if (await hooks.RunAsync(OperatingSystem.IsWindows() ? "hostname.exe" : "/bin/true")) passed++;
    await Task.Delay(runFor / 150);
}
Console.WriteLine($"{passed} hooks passed");

class HookRunner(bool bug)
{
    static ProcessStartInfo Captured(string program) => new(program) { RedirectStandardOutput = true, RedirectStandardError = true };

    public async Task<bool> RunAsync(string program)
    {
        var hook = Process.Start(Captured(program)); // LEAK
        string[] output = await Task.WhenAll(hook.StandardOutput.ReadToEndAsync(), hook.StandardError.ReadToEndAsync());
        await hook.WaitForExitAsync();
        bool passed = hook.ExitCode == 0 && output[1] == "";
        if (!bug)
        {
            // Process.Dispose leaves open any reader that was handed out.
            hook.StandardOutput.Dispose();
            hook.StandardError.Dispose();
            hook.Dispose();
        }
        return passed;
    }
}
