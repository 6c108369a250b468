package workspace

// The environment variables through which the kernelspec tells the shim where the real things are.
const (
	LibraryVariable = "SLMLAB_LIBRARY"
	// ToolVariable is followed by a tool's name in capitals.
	ToolVariable = "SLMLAB_TOOL_"
)
