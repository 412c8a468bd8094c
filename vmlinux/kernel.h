/* The kernel's types, cut down to the members that we read. CO-RE finds each member by name in the
 * running kernel's BTF, so their order and the gaps between them do not matter here. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct percpu_counter {
    long long count;
    int *counters;
};

struct super_block {
    unsigned int s_dev;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    long long i_size;
    unsigned int i_generation;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct inode *f_inode;
    struct path f_path;
    void *private_data;
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    unsigned long vm_pgoff;
    struct file *vm_file;
};

struct mm_struct {
    struct percpu_counter rss_stat[4];
    unsigned long exec_vm;
    unsigned long start_code;
    unsigned long arg_start;
    unsigned long arg_end;
    struct file *exe_file;
};

struct signal_struct {
    atomic_t live;
    int nr_threads;
    int group_exit_code;
    unsigned int flags;
    struct mm_struct *oom_mm;
    unsigned long long sum_sched_runtime; /* of the threads that have exited */
};

struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value;
    } uw; /* arm64 */
};

struct pt_regs {
    unsigned long orig_ax; /* x86-64 */
    unsigned long di;
    unsigned long si;
    unsigned long dx;
    unsigned long r10;
    unsigned long ip;
    unsigned long bp;
    unsigned long bx;
    unsigned long sp; /* both */
    int syscallno;    /* arm64 */
    unsigned long long orig_x0;
    unsigned long long pc;
    unsigned long long regs[31];
};

struct kernfs_node {
    unsigned long long id;
};

struct cgroup {
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct sched_entity {
    unsigned long long sum_exec_runtime;
    unsigned long long prev_sum_exec_runtime;
};

struct sched_info {
    unsigned long long run_delay;
};

struct task_struct {
    struct sched_entity se;
    struct sched_info sched_info; /* with CONFIG_SCHED_INFO */
    unsigned int __state;
    void *stack;
    int exit_code;
    unsigned int in_execve : 1;
    unsigned int in_iowait : 1;
    unsigned int frozen : 1; /* with CONFIG_CGROUPS */
    int pid;
    int tgid;
    unsigned int flags;
    struct task_struct *group_leader;
    struct task_struct *real_parent;
    struct css_set *cgroups;
    struct pid *thread_pid;
    struct task_struct *last_wakee; /* with CONFIG_SMP */
    struct mm_struct *mm;
    struct files_struct *files;
    struct signal_struct *signal;
    unsigned long long start_time;
    char comm[16];
    unsigned long nvcsw;
    unsigned long nivcsw;
    struct thread_struct thread;
};

struct bpf_array {
    void *pptrs[1];
};

/* Before Linux 6.2. CO-RE ignores the part of a name from three underscores on. */
typedef struct {
    long long counter;
} atomic_long_t;

struct mm_rss_stat {
    atomic_long_t count[4];
};

struct mm_struct___atomic {
    struct mm_rss_stat rss_stat;
};

struct task_rss_stat {
    int count[4];
};

struct task_struct___batched {
    struct task_rss_stat rss_stat;
};

struct rb_node {
    struct rb_node *rb_right;
    struct rb_node *rb_left;
};

struct rb_root {
    struct rb_node *rb_node;
};

/* Before Linux 6.1. */
struct mm_struct___tree {
    struct rb_root mm_rb;
};

struct vm_area_struct___tree {
    struct rb_node vm_rb;
};

/* Before Linux 5.14. */
struct task_struct___long_state {
    long state;
};

#pragma clang attribute pop
