// Prints an assembly's types, fields and calls as System.Reflection.Metadata reads them.
using System;
using System.Collections.Immutable;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;

using var pe = new PEReader(File.OpenRead(args[0]));
using var output = new StreamWriter(Console.OpenStandardOutput());
var reader = pe.GetMetadataReader();
var names = new Names(reader);
var opcodes = typeof(OpCodes).GetFields().Select(field => (OpCode)field.GetValue(null)).ToDictionary(code => (ushort)code.Value);

foreach (var handle in reader.TypeDefinitions)
{
    var type = reader.GetTypeDefinition(handle);
    var interfaces = type.GetInterfaceImplementations().Select(each => names.Of(reader.GetInterfaceImplementation(each).Interface));
    output.WriteLine($"type {names.Of(handle)} : {names.Of(type.BaseType)} [{string.Join(' ', interfaces)}]");
    foreach (var field in type.GetFields().Select(reader.GetFieldDefinition).Where(field => !field.Attributes.HasFlag(FieldAttributes.Literal)))
    {
        bool perThread = field.GetCustomAttributes().Any(each => names.OwnerOf(reader.GetCustomAttribute(each).Constructor) == "System.ThreadStaticAttribute");
        output.WriteLine($"field {reader.GetString(field.Name)} {field.DecodeSignature(names, 0)} {Word(field.Attributes.HasFlag(FieldAttributes.Static))} {Word(perThread)}");
    }
}
foreach (var handle in reader.MethodDefinitions)
{
    output.WriteLine($"method {names.Member(handle)}");
    int address = reader.GetMethodDefinition(handle).RelativeVirtualAddress;
    if (address != 0) WriteCalls(pe.GetMethodBody(address).GetILReader());
}

static string Word(bool value) => value ? "true" : "false";

void WriteCalls(BlobReader code)
{
    while (code.RemainingBytes > 0)
    {
        int offset = code.Offset, first = code.ReadByte();
        var opcode = opcodes[(ushort)(first == 0xFE ? first << 8 | code.ReadByte() : first)];
        if (opcode == OpCodes.Call || opcode == OpCodes.Callvirt || opcode == OpCodes.Newobj)
        {
            output.WriteLine($"call {offset} {names.Member(MetadataTokens.EntityHandle(code.ReadInt32()))}");
            continue;
        }
        int operandBytes = opcode.OperandType switch
        {
            OperandType.InlineNone => 0,
            OperandType.ShortInlineBrTarget or OperandType.ShortInlineI or OperandType.ShortInlineVar => 1,
            OperandType.InlineVar => 2,
            OperandType.InlineI8 or OperandType.InlineR => 8,
            OperandType.InlineSwitch => 4 * code.ReadInt32(),
            _ => 4,
        };
        code.Offset += operandBytes;
    }
}

class Names(MetadataReader reader) : ISignatureTypeProvider<string, int>
{
    public string Of(EntityHandle type) => type.IsNil ? "" : type.Kind switch
    {
        HandleKind.TypeDefinition => GetTypeFromDefinition(reader, (TypeDefinitionHandle)type, 0),
        HandleKind.TypeReference => GetTypeFromReference(reader, (TypeReferenceHandle)type, 0),
        _ => GetTypeFromSpecification(reader, 0, (TypeSpecificationHandle)type, 0),
    };

    public string OwnerOf(EntityHandle method) => method.Kind == HandleKind.MethodDefinition
        ? Of(reader.GetMethodDefinition((MethodDefinitionHandle)method).GetDeclaringType())
        : Of(reader.GetMemberReference((MemberReferenceHandle)method).Parent);

    public string Member(EntityHandle method)
    {
        if (method.Kind == HandleKind.MethodSpecification)
        {
            var instance = reader.GetMethodSpecification((MethodSpecificationHandle)method);
            return GetGenericInstantiation(Member(instance.Method), instance.DecodeSignature(this, 0));
        }
        var name = method.Kind == HandleKind.MethodDefinition
            ? reader.GetMethodDefinition((MethodDefinitionHandle)method).Name
            : reader.GetMemberReference((MemberReferenceHandle)method).Name;
        return OwnerOf(method) + "." + reader.GetString(name);
    }

    string Qualified(StringHandle space, StringHandle name) => (reader.GetString(space) + ".").TrimStart('.') + reader.GetString(name);

    public string GetTypeFromDefinition(MetadataReader _, TypeDefinitionHandle handle, byte kind)
    {
        var type = reader.GetTypeDefinition(handle);
        return (type.IsNested ? Of(type.GetDeclaringType()) + "+" : "") + Qualified(type.Namespace, type.Name);
    }

    public string GetTypeFromReference(MetadataReader _, TypeReferenceHandle handle, byte kind)
    {
        var type = reader.GetTypeReference(handle);
        return (type.ResolutionScope.Kind == HandleKind.TypeReference ? Of(type.ResolutionScope) + "+" : "") + Qualified(type.Namespace, type.Name);
    }

    public string GetTypeFromSpecification(MetadataReader _, int context, TypeSpecificationHandle handle, byte kind) => reader.GetTypeSpecification(handle).DecodeSignature(this, 0);
    public string GetPrimitiveType(PrimitiveTypeCode code) => "System." + code;
    public string GetGenericInstantiation(string type, ImmutableArray<string> arguments) => $"{type}[{string.Join(',', arguments)}]";
    public string GetGenericTypeParameter(int context, int index) => "!" + index;
    public string GetGenericMethodParameter(int context, int index) => "!!" + index;
    public string GetSZArrayType(string element) => element + "[]";
    public string GetArrayType(string element, ArrayShape shape) => $"{element}[{new string(',', shape.Rank - 1)}]";
    public string GetPointerType(string element) => element + "*";
    public string GetByReferenceType(string element) => element;
    public string GetPinnedType(string element) => element;
    public string GetModifiedType(string modifier, string type, bool required) => type;
    public string GetFunctionPointerType(MethodSignature<string> signature) => "System.IntPtr";
}
