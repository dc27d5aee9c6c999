/* Made by `make vmlinux`. Offsets are resolved when a program is loaded. */
#ifndef __VMLINUX_H__
#define __VMLINUX_H__

#ifndef BPF_NO_PRESERVE_ACCESS_INDEX
#pragma clang attribute push (__attribute__((preserve_access_index)), apply_to = record)
#endif

typedef unsigned int __u32;

typedef long long int __s64;

typedef long long unsigned int __u64;

typedef __u32 u32;

typedef __s64 s64;

typedef __u64 u64;

typedef int __kernel_pid_t;

typedef unsigned int __kernel_uid32_t;

typedef unsigned int __kernel_gid32_t;

typedef u32 __kernel_dev_t;

typedef __kernel_dev_t dev_t;

typedef __kernel_pid_t pid_t;

typedef __kernel_uid32_t uid_t;

typedef __kernel_gid32_t gid_t;

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	s64 counter;
} atomic64_t;

struct list_head {
	struct list_head *next;
	struct list_head *prev;
};

struct thread_struct {
	struct {
		long unsigned int tp_value;
	} uw;
};

struct mm_struct;

struct pid;

struct files_struct;

struct signal_struct;

struct css_set;

struct perf_event_context;

struct task_struct {
	unsigned int __state;
	unsigned int flags;
	unsigned int ptrace;
	struct mm_struct *mm;
	pid_t pid;
	pid_t tgid;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	u64 start_time;
	void *real_cred;
	char comm[16];
	struct files_struct *files;
	struct signal_struct *signal;
	u64 self_exec_id;
	struct css_set *cgroups;
	struct perf_event_context *perf_event_ctxp;
	struct list_head perf_event_list;
	struct thread_struct thread;
};

typedef atomic64_t atomic_long_t;

typedef __s64 time64_t;

struct perf_event_attr {
	__u32 type;
	__u64 config;
	union {
		__u64 sample_period;
	};
};

struct hw_perf_event {
	struct task_struct *target;
};

struct perf_event {
	struct list_head event_entry;
	struct perf_event_attr attr;
	struct hw_perf_event hw;
	struct list_head owner_entry;
	void *prog;
	void *tp_event;
};

typedef struct {
	uid_t val;
} kuid_t;

typedef struct {
	gid_t val;
} kgid_t;

struct mm_struct {
	struct {
		long unsigned int exec_vm;
		long unsigned int start_stack;
		long unsigned int flags;
	};
};

struct upid {
	int nr;
	void *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[0];
};

typedef struct {
} kernel_cap_t;

struct user_namespace;

struct cred {
	kuid_t uid;
	kgid_t gid;
	kuid_t suid;
	kgid_t sgid;
	kuid_t euid;
	kgid_t egid;
	kernel_cap_t cap_permitted;
	struct user_namespace *user_ns;
};

struct signal_struct {
	atomic_t live;
};

struct cgroup;

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct perf_event_context {
	struct list_head event_list;
};

struct user_namespace {
	int level;
};

typedef long unsigned int vm_flags_t;

struct inode;

struct file {
	atomic_long_t f_count;
	struct inode *f_inode;
};

struct vm_area_struct {
	union {
		struct {
			long unsigned int vm_start;
			long unsigned int vm_end;
		};
	};
	union {
		const vm_flags_t vm_flags;
	};
	long unsigned int vm_pgoff;
	struct file *vm_file;
};

struct super_block;

struct inode {
	struct super_block *i_sb;
	long unsigned int i_ino;
	union {
		const unsigned int i_nlink;
	};
	time64_t i_ctime_sec;
	u32 i_ctime_nsec;
	u32 i_generation;
};

struct super_block {
	dev_t s_dev;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct kernfs_node;

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct kernfs_node {
	u64 id;
};

struct fdtable;

struct files_struct {
	struct fdtable *fdt;
};

struct fdtable {
	struct file **fd;
};

struct bpf_iter_meta {
	union {
		void *seq;
	};
};

struct bpf_iter__task {
	union {
		struct bpf_iter_meta *meta;
	};
	union {
		struct task_struct *task;
	};
};

struct bpf_iter__task_vma {
	union {
		struct bpf_iter_meta *meta;
	};
	union {
		struct vm_area_struct *vma;
	};
};

#ifndef BPF_NO_PRESERVE_ACCESS_INDEX
#pragma clang attribute pop
#endif

#endif /* __VMLINUX_H__ */
