# For Linux before 6.10, and for Debian's and Ubuntu's kernels, whose perf events need it:
#   docker compose -f compose.yaml -f sys-admin.yaml up
services:
  jitsymd:
    cap_add: [SYS_ADMIN]
