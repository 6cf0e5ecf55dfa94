// Uploads are spooled to disk in chunks. A finished upload's stream stays in the table of open ones.
using System;
using System.Collections.Generic;
using System.IO;
using System.Threading.Tasks;

var runFor = TimeSpan.FromSeconds(args.Length > 1 ? double.Parse(args[1]) : 8);
var end = DateTime.UtcNow + runFor;
var folder = Directory.CreateTempSubdirectory("spool");
var spool = new Spool(folder.FullName, bug: args.Length > 0 && args[0] == "bug");
while (DateTime.UtcNow < end)
{
    var upload = Guid.NewGuid();
    for (int chunk = 0; chunk < 3; chunk++) await spool.AppendAsync(upload, new byte[512]);
    spool.Finish(upload);
    await Task.Delay(runFor / 250);
}
if (!OperatingSystem.IsWindows()) folder.Delete(recursive: true); // Windows deletes no file that is open.

class Spool(string folder, bool bug)
{
    readonly Dictionary<Guid, FileStream> open = new();

    public async Task AppendAsync(Guid upload, byte[] chunk) => await StreamFor(upload).WriteAsync(chunk);

    public void Finish(Guid upload)
    {
        open[upload].Flush();
        if (!bug && open.Remove(upload, out var stream)) stream.Dispose();
    }

    FileStream StreamFor(Guid upload)
    {
        if (open.TryGetValue(upload, out var stream)) return stream;
        string path = Path.Combine(folder, $"{upload:N}.part");
        stream = new FileStream(path, FileMode.CreateNew, FileAccess.Write); // LEAK
        return open[upload] = stream;
    }
}
