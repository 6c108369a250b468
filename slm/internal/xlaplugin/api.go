//go:build linux && amd64 && cgo && !cpuonly

// Package xlaplugin loads one of XLA's plugins for go-xla, and adds what go-xla leaves out of its C
// interface, PJRT: storing compiled programs, results that replace inputs, and the memory in use.
//
// A plugin is a table of functions. Go-xla is given a copy of that table in which compiling is ours.
// PJRT only ever appends, to the table and to each function's arguments, so what is declared here stays true.
package xlaplugin

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

extern void* slmlabCompile(void*);
static inline void* invoke(void* function, void* args) { return ((void* (*)(void*))function)(args); }
static inline void* table(void* get) { return ((void* (*)(void))get)(); }
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"structs"
	"sync/atomic"
	"unsafe"

	"github.com/gomlx/go-xla/pjrt"
)

// The places of functions in the table, PJRT_Api of pjrt_c_api.h.
const (
	errorDestroy                  = 0
	clientAddressableDevices      = 16
	clientCompile                 = 20
	deviceMemoryStats             = 34
	executableDestroy             = 40
	executableSerialize           = 49
	loadedExecutableGetExecutable = 51
	executableDeserializeAndLoad  = 56
)

// header begins each of PJRT's structs.
type header struct {
	_         structs.HostLayout
	size      uintptr
	extension unsafe.Pointer
}

// api is the start of the table.
type api struct {
	header
	version      header
	major, minor int32
	functions    [executableDeserializeAndLoad + 1]unsafe.Pointer
}

// text is a pointer to bytes, followed by their number.
type text struct {
	data *byte
	size int
}

func (t text) bytes() []byte { return unsafe.Slice(t.data, t.size) }

// The plugin's own table, and the client that go-xla has made with it.
var (
	plugin *api
	client atomic.Pointer[byte]
)

// Load opens the plugin at an absolute path, after which go-xla takes it by that path. A process can have one.
// Identity describes all that a compiled program depends on beside the plugin's file and the program itself.
func Load(path string, identity func() string) error {
	if plugin != nil {
		return errors.New("a plugin is loaded already")
	}
	runtime.LockOSThread() // for dlerror
	defer runtime.UnlockOSThread()
	file, function := C.CString(path), C.CString(pjrt.GetPJRTApiFunctionName)
	defer C.free(unsafe.Pointer(file))
	defer C.free(unsafe.Pointer(function))
	var get unsafe.Pointer
	if library := C.dlopen(file, C.RTLD_LAZY|C.RTLD_LOCAL); library != nil {
		get = C.dlsym(library, function)
	}
	if get == nil {
		return errors.New(C.GoString(C.dlerror()))
	}
	theirs := (*api)(C.table(get))
	if theirs.major != 0 || theirs.size < unsafe.Sizeof(*theirs) {
		return fmt.Errorf("it has version %d.%d of PJRT, which slmlab does not know", theirs.major, theirs.minor)
	}
	ours := (*api)(C.CBytes(unsafe.Slice((*byte)(unsafe.Pointer(theirs)), theirs.size)))
	ours.functions[clientCompile] = C.slmlabCompile
	plugin, programs = theirs, newStore(path, identity)
	return pjrt.RegisterPreloadedPlugin(path, uintptr(unsafe.Pointer(ours)))
}

// call runs a function of the plugin on its arguments after the header, and reports whether it succeeded.
func call[Args any](function int, args *Args) bool {
	block := struct {
		header
		args  Args
		later [32]uintptr // a plugin refuses a struct that is shorter than its own, and takes zeros as defaults
	}{args: *args}
	block.size = unsafe.Sizeof(block)
	failure := C.invoke(plugin.functions[function], unsafe.Pointer(&block)) //nolint:gocritic // it reads what cgo makes of this line
	if *args = block.args; failure != nil {
		call(errorDestroy, &failure)
	}
	return failure == nil
}

// compileArgs is PJRT_Client_Compile_Args.
type compileArgs struct {
	header
	client  *byte
	program *struct {
		header
		code, format text
	}
	options text
	result  unsafe.Pointer
}

//export slmlabCompile
func slmlabCompile(pointer unsafe.Pointer) (failure unsafe.Pointer) {
	args := (*compileArgs)(pointer)
	client.Store(args.client)
	key := programs.key(args.program.code.bytes(), args.options.bytes())
	if args.result = deserialize(programs.read(key)); args.result != nil {
		return nil
	}
	code := withAliases(args.program.code.bytes())
	inC := C.CBytes(code)
	defer C.free(inC)
	defer func(theirs text) { args.program.code = theirs }(args.program.code) // go-xla frees that
	args.program.code = text{(*byte)(inC), len(code)}
	if failure = C.invoke(plugin.functions[clientCompile], pointer); failure == nil {
		serialize(args.result, func(program []byte) { programs.write(key, program) })
	}
	return failure
}

// deserialize loads a stored program, or returns nil.
func deserialize(stored []byte) unsafe.Pointer {
	if len(stored) == 0 {
		return nil
	}
	var pinner runtime.Pinner
	pinner.Pin(&stored[0])
	defer pinner.Unpin()
	args := struct {
		client  *byte
		program text
		result  unsafe.Pointer
	}{client: client.Load(), program: text{&stored[0], len(stored)}}
	if !call(executableDeserializeAndLoad, &args) {
		return nil
	}
	return args.result
}

// serialize lends the bytes of a loaded program to use, if the plugin can give them.
func serialize(loaded unsafe.Pointer, use func([]byte)) {
	get := struct{ loaded, executable unsafe.Pointer }{loaded: loaded}
	if !call(loadedExecutableGetExecutable, &get) {
		return
	}
	defer call(executableDestroy, &get.executable)
	args := struct {
		executable     unsafe.Pointer
		program        text
		owner, release unsafe.Pointer
	}{executable: get.executable}
	if call(executableSerialize, &args) {
		defer C.invoke(args.release, args.owner)
		use(args.program.bytes())
	}
}

// BytesInUse returns what the allocator of the first device has handed out, or 0 before anything is compiled.
func BytesInUse() int64 {
	list := struct {
		client  *byte
		devices *unsafe.Pointer
		count   int
	}{client: client.Load()}
	if list.client == nil || !call(clientAddressableDevices, &list) {
		return 0
	}
	stats := struct {
		device unsafe.Pointer
		inUse  int64
	}{device: *list.devices}
	call(deviceMemoryStats, &stats) // one without statistics leaves the 0
	return stats.inUse
}
