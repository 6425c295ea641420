/* Moves code that a plain run never calls out from between the code that it does call. The kernel
   maps a program 64 KiB at a time, so each stretch that a run touches costs time and memory.
   The patterns match parts of mangled names; one that is missing or stale only costs speed. */
SECTIONS {
  .text.unused_by_run : {
    *(.text.*rmcp* .text.*tokio* .text.*futures* .text.*schemars* .text.*3mcp* .text.*jiff*)
    *(.text.*rustls* .text.*webpki* .text.*4ring* .text.*ureq* .text.*4http* .text.*http..*)
    *(.text.*saphyr* .text.*granit* .text.*toml_edit* .text.*annotate_snippets* .text.*5visor*)
    *(.text.*regex* .text.*aho_corasick* .text.*globset* .text.*similar* .text.*serde_json*)
    *(.text.*gimli* .text.*addr2line* .text.*demangle* .text.*backtrace* .text.*miniz*)
    *(.text.*sbx_rootfs* .text.*sbx_workspace* .text.*sbx_changes* .text.*sbx_cgroup*)
    *(.text.*sbx_argv* .text.*sbx_seatbelt* .text.*3oci* .text.*oci..* .text.*clap_complete*)
    *(.text.*toolkit* .text.*doctor* .text.*9instances* .text.*7snippet* .text.*5steps* .text.*8settings* .text.*capabilities*)
    *(.text.*toml*)
    *(.text.*sbx_proxy*)
    *(.text.*clap_builder*)
  }
} INSERT AFTER .text;
