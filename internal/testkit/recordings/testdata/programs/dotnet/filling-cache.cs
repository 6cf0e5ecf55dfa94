// Healthy: at most 400 tile files are kept open. A few tiles are popular and most are rare, so the cache fills slowly.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Threading.Tasks;
using Microsoft.Win32.SafeHandles;

var end = DateTime.UtcNow.AddSeconds(args.Length > 1 ? double.Parse(args[1]) : 8);
var folder = Directory.CreateTempSubdirectory("tiles");
var cache = new TileCache(folder.FullName, capacity: 400);
var random = new Random(7);
var stamp = new byte[64];
while (DateTime.UtcNow < end)
{
    RandomAccess.Write(cache.Get(ZipfRank()), stamp, 0);
    await Task.Delay(4);
}
Console.WriteLine($"{cache.Count} tiles open");
if (!OperatingSystem.IsWindows()) folder.Delete(recursive: true); // Windows deletes no file that is open.

// The chance of rank r falls as r to the power -1.4.
int ZipfRank() => (int)Math.Min(Math.Pow(1 - random.NextDouble(), -1 / 0.4), 100_000);

class TileCache(string folder, int capacity)
{
    readonly Dictionary<int, (SafeFileHandle File, long Used)> tiles = new();
    long clock;
    public int Count => tiles.Count;

    public SafeFileHandle Get(int tile)
    {
        var file = tiles.TryGetValue(tile, out var entry) ? entry.File : Open(tile);
        tiles[tile] = (file, clock++);
        return file;
    }

    SafeFileHandle Open(int tile)
    {
        if (tiles.Count == capacity && tiles.Remove(tiles.MinBy(pair => pair.Value.Used).Key, out var oldest)) oldest.File.Dispose();
        return File.OpenHandle(Path.Combine(folder, $"{tile}.tile"), FileMode.OpenOrCreate, FileAccess.ReadWrite);
    }
}
