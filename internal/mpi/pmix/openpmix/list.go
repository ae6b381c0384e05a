//go:build pmix

package openpmix

// #include "shim.h"
import "C"

import (
	"cmp"
	"unsafe"
)

// list builds an array of the library's attributes, and keeps the first error for the end.
type list struct {
	entries unsafe.Pointer
	err     error
}

func newList() *list { return &list{entries: C.PMIx_Info_list_start()} }

// add copies a value.
func (l *list) add(key string, value unsafe.Pointer, kind C.pmix_data_type_t) {
	name := C.CString(key)
	defer C.free(unsafe.Pointer(name))
	l.err = cmp.Or(l.err, check("store "+key, C.PMIx_Info_list_add(l.entries, name, value, kind)))
}

func (l *list) flag(key string)             { l.add(key, unsafe.Pointer(new(C.bool(true))), C.PMIX_BOOL) }
func (l *list) uint16(key string, n uint16) { l.add(key, unsafe.Pointer(&n), C.PMIX_UINT16) }
func (l *list) uint32(key string, n uint32) { l.add(key, unsafe.Pointer(&n), C.PMIX_UINT32) }
func (l *list) rank(key string, n uint32)   { l.add(key, unsafe.Pointer(&n), C.PMIX_PROC_RANK) }

func (l *list) text(key, text string) {
	value := C.CString(text)
	defer C.free(unsafe.Pointer(value))
	l.add(key, unsafe.Pointer(value), C.PMIX_STRING)
}

// pattern adds a map of nodes or ranks, in the form that the standard gives for an uncompressed one.
func (l *list) pattern(key, text string) { l.text(key, "raw:"+text) }

// nest adds another list, and frees it.
func (l *list) nest(key string, inner *list) {
	array, err := inner.array()
	if l.err = cmp.Or(l.err, err); err == nil {
		l.add(key, unsafe.Pointer(array), C.PMIX_DATA_ARRAY)
		C.PMIx_Data_array_destruct(array)
		C.free(unsafe.Pointer(array))
	}
}

// array frees the list, and returns its entries in C's memory.
func (l *list) array() (*C.pmix_data_array_t, error) {
	defer C.PMIx_Info_list_release(l.entries)
	if l.err != nil {
		return nil, l.err
	}
	array := (*C.pmix_data_array_t)(C.calloc(1, C.sizeof_pmix_data_array_t))
	return array, check("make an array", C.PMIx_Info_list_convert(l.entries, array))
}
