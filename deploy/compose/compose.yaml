# jitsymd beside one service. Profile it with:
#   docker compose exec jitsymd jitsym record -p 1 -- sleep 10
services:
  application:
    image: localhost/your-application
  jitsymd:
    image: localhost/jitsym:0.1.0
    pid: service:application
    network_mode: none
    read_only: true
    cap_drop: [ALL]
    # Debian, Ubuntu and Linux before 6.10 also need sys-admin.yaml.
    cap_add: [BPF, PERFMON, SYS_PTRACE, CHECKPOINT_RESTORE, CHOWN, FOWNER, DAC_OVERRIDE, LEASE]
    security_opt: [no-new-privileges, apparmor=unconfined]
    mem_limit: 512m
    restart: unless-stopped
    tmpfs: [/tmp, /var/tmp, /run]
    volumes: [jitsymd:/var/lib/jitsymd]
    healthcheck:
      test: [CMD, jitsym, status]
volumes:
  jitsymd:
