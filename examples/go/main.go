// With membudget.pc on PKG_CONFIG_PATH: go run main.go
package main

// #cgo pkg-config: membudget
// #include <membudget.h>
import "C"

import (
	"fmt"
	"log"
)

func main() {
	host := C.mb_host_info{struct_size: C.sizeof_mb_host_info}
	var failure C.mb_error
	if C.mb_host_headroom(nil, &host, &failure) != C.MB_OK {
		log.Fatal(C.GoString(&failure.message[0]))
	}
	fmt.Println(host.headroom_bytes, "bytes of headroom in", host.total_bytes)
}
