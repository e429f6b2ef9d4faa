// With the library on the loader's path: npm install koffi && node headroom.mjs
import koffi from "koffi";

// Structs only grow, so this copy of release 1's stays right. Figures past those used here are one array.
const HostInfo = koffi.struct("mb_host_info", {
  struct_size: "uint32_t", limited_by: "uint32_t", warnings: "uint64_t", known: "uint64_t",
  headroom_bytes: "uint64_t", share_bytes: "uint64_t", optimistic_bytes: "uint64_t", total_bytes: "uint64_t",
  rest: koffi.array("uint64_t", 6),
});
koffi.struct("mb_error", { message: koffi.array("char", 512) });
const hostHeadroom = koffi.load("libmembudget.so.1")
  .func("int32_t mb_host_headroom(void *query, _Inout_ mb_host_info *out, _Out_ mb_error *error)");

const host = { struct_size: koffi.sizeof(HostInfo) }, error = {};
if (hostHeadroom(null, host, error) !== 0) throw new Error(error.message);
console.log(`${host.headroom_bytes} bytes of headroom in ${host.total_bytes}`);
