// A small JSON service at the address that it is given. It prints a line once it listens.
var builder = WebApplication.CreateSlimBuilder();
builder.Logging.ClearProviders();
var app = builder.Build();
app.MapGet("/", () => new { Time = DateTime.UtcNow, Id = Guid.NewGuid() });
app.Lifetime.ApplicationStarted.Register(() => Console.WriteLine("ready"));
app.Run(args[0]);
