package table

// RawStack is a distinct stack as recorded, innermost first. At is its first use.
type RawStack struct {
	InTrace
	At
	Owner
	Stack     StackID `parquet:"stack_id,delta"`
	Addresses []int64 `parquet:"addresses,list"`
	// Borrowed marks a stack whose user half was logged for a later event on the thread.
	Borrowed bool `parquet:"borrowed"`
}

// Module is the load, unload or sighting of an image or an assembly. Drivers have pid 0.
type Module struct {
	InTrace
	At
	Owner
	Op   string `parquet:"op,dict"`
	Name string `parquet:"name,dict"`
	Path string `parquet:"path,dict"`
	// An image has Base and Size. An assembly has ManagedID, which its methods refer to.
	Base      int64  `parquet:"base,optional"`
	Size      int64  `parquet:"size,optional"`
	ManagedID int64  `parquet:"managed_id,optional"`
	TimeStamp int64  `parquet:"time_stamp,optional"`
	PDBPath   string `parquet:"pdb_name,dict,optional"`
	PDBGUID   string `parquet:"pdb_guid,dict,optional"`
	PDBAge    int32  `parquet:"pdb_age,optional"`
	BuildID   string `parquet:"build_id,dict,optional" added:"true"`
	Version   string `parquet:"version,dict,optional" added:"true"`
}

// Method is the load, unload or sighting of one compiled body of a managed method.
type Method struct {
	InTrace
	At
	Owner
	Op          string `parquet:"op,dict"`
	MethodID    int64  `parquet:"method_id"`
	ReJIT       int64  `parquet:"rejit_id"`
	ManagedID   int64  `parquet:"managed_id,dict"`
	Start       int64  `parquet:"start"`
	Size        int32  `parquet:"size"`
	Token       int32  `parquet:"token"`
	TypeName    string `parquet:"type_name,dict"`
	Name        string `parquet:"name,dict"`
	Dynamic     bool   `parquet:"dynamic"`
	Unoptimized bool   `parquet:"unoptimized" added:"true"`
}

// ILMap pairs native offsets in one method body with IL offsets, in no order.
type ILMap struct {
	InTrace
	At
	Owner
	MethodID int64   `parquet:"method_id"`
	ReJIT    int64   `parquet:"rejit_id"`
	IL       []int32 `parquet:"il_offsets,list"`
	Native   []int32 `parquet:"native_offsets,list"`
}

// Frame is one frame of a distinct stack, depth 0 innermost. It is derived from
// raw_stacks, modules, methods and symbols. Inlined frames share their caller's address.
type Frame struct {
	InTrace
	Owner
	Stack    StackID `parquet:"stack_id,delta"`
	Depth    int32   `parquet:"depth,delta"`
	Address  int64   `parquet:"address,dict"`
	Module   string  `parquet:"module,dict,optional"`
	Offset   int64   `parquet:"module_offset,dict,optional"`
	Function string  `parquet:"function,dict,optional"`
	File     string  `parquet:"file,dict,optional"`
	Line     int32   `parquet:"line,dict,optional"`
	Inlined  bool    `parquet:"inlined"`
	// Own is true for the program's code, false for the OS, the runtime and libraries.
	Own bool `parquet:"own"`
}

// Symbol is what symbol files said of one code location, depth 0 innermost. It is derived.
type Symbol struct {
	InTrace
	// ModuleKey identifies one build of a module.
	ModuleKey string `parquet:"module_key,dict"`
	// Token is 0 for native code, where Offset is from the module's base; otherwise Offset is in IL.
	Token    int32  `parquet:"token"`
	Offset   int64  `parquet:"code_offset"`
	Depth    int32  `parquet:"depth"`
	Function string `parquet:"function,dict,optional"`
	File     string `parquet:"file,dict,optional"`
	Line     int32  `parquet:"line,optional"`
	// Callee is the function that is called there, if the debug information says.
	Callee string `parquet:"callee,dict,optional" added:"true"`
	// FileChecksum is the digest of File as it was compiled, in hexadecimal, if the symbols have one.
	FileChecksum string `parquet:"file_checksum,dict,optional" added:"true"`
}

// HeapField names a field through which objects of one type refer to another, as an assembly declares it. It is derived.
// There is a row for each field that fits.
type HeapField struct {
	InTrace
	Owner
	// Holder is a type, or for a root its kind and name, as in "static Cache".
	Holder string `parquet:"holder,dict"`
	Target string `parquet:"target_type,dict"`
	// DeclaringType is the holder, one of its base types, or the type of a static field.
	DeclaringType string `parquet:"declaring_type,dict"`
	Field         string `parquet:"field,dict"`
	ThreadStatic  bool   `parquet:"thread_static"`
}

// Call is a call in a managed method of the program's own that may explain a finding. It is derived, and its line is in symbols.
type Call struct {
	InTrace
	Owner
	ManagedID int64  `parquet:"managed_id"`
	Token     int32  `parquet:"token"`
	Offset    int32  `parquet:"code_offset"`
	Method    string `parquet:"method,dict"`
	// Callee has the types of the arguments, as in "RateFeed.add_Changed(RateFeed, System.Action=>Session)".
	Callee string `parquet:"callee,dict"`
	// Field is the field or property that the first argument came from.
	Field string `parquet:"field,dict,optional"`
	// Disposable is the type of the result, if that has to be disposed. Disposed is true if it is, on every path.
	Disposable string `parquet:"disposable,dict,optional"`
	Disposed   bool   `parquet:"disposed"`
	// Compiled is false if the method never ran, unless inside another. Hot is true if the runtime
	// compiled it again, which it does after 30 calls or many turns of a loop.
	Compiled bool `parquet:"compiled"`
	Hot      bool `parquet:"hot"`
}

func (*HeapField) Table() string { return "managed_fields" }
func (*Call) Table() string      { return "method_calls" }
func (*RawStack) Table() string  { return "raw_stacks" }
func (*Module) Table() string    { return "modules" }
func (*Method) Table() string    { return "methods" }
func (*ILMap) Table() string     { return "il_maps" }
func (*Frame) Table() string     { return "stacks" }
func (*Symbol) Table() string    { return "symbols" }
