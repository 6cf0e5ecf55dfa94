using System.Diagnostics;

/// <summary>The command line that every example takes: [SECONDS] [--fixed].</summary>
sealed class Demo
{
    readonly Stopwatch clock = Stopwatch.StartNew();
    readonly int seconds = 10;

    public Demo(string[] args)
    {
        foreach (var arg in args)
        {
            if (arg == "--fixed")
            {
                Fixed = true;
            }
            else if (!int.TryParse(arg, out seconds))
            {
                Console.Error.WriteLine($"unknown argument {arg}: expected [SECONDS] [--fixed]");
                Environment.Exit(2);
            }
        }
        Console.WriteLine($"process {Environment.ProcessId} runs for {seconds} s");
    }

    /// <summary>Whether to run without the bug.</summary>
    public bool Fixed { get; }

    public bool Running => clock.Elapsed.TotalSeconds < seconds;
}
