// Prints the sequence points of its own embedded PDB, as .NET reads them: token, IL offset, line (0 if hidden), file.
using System;
using System.IO;
using System.Linq;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;

using var assembly = new PEReader(File.OpenRead(typeof(Program).Assembly.Location));
var entry = assembly.ReadDebugDirectory().Single(e => e.Type == DebugDirectoryEntryType.EmbeddedPortablePdb);
var pdb = assembly.ReadEmbeddedPortablePdbDebugDirectoryData(entry).GetMetadataReader();
foreach (var method in pdb.MethodDebugInformation)
{
    foreach (var point in pdb.GetMethodDebugInformation(method).GetSequencePoints())
    {
        var file = pdb.GetString(pdb.GetDocument(point.Document).Name);
        Console.WriteLine($"{MetadataTokens.GetToken(method.ToDefinitionHandle())} {point.Offset} {(point.IsHidden ? 0 : point.StartLine)} \"{Path.GetFileName(file)}\"");
    }
}

static class Jumps
{
    public static void AcrossFilesAndFarBack()
    {
#line 70000 "page é.razor"
        Console.WriteLine(1);
#line 300
        Console.WriteLine(2);
#line hidden
        Console.WriteLine(3);
#line default
        Console.WriteLine(4);
    }
}
