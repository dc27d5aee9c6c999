# For hosts that enforce SELinux:
#   docker compose -f compose.yaml -f selinux.yaml up
services:
  jitsymd:
    security_opt: ["label=type:spc_t"]
