# What `configure` cannot learn without running a program. Its other guesses are right.

# Every package is compiled as C17, so that one's answers hold for the next.
ac_cv_prog_cc_c23=no
# The linker only warns configure of an option that it lacks.
gl_cv_prog_c_ignore_unused_libraries=none

# The C library and the kernel do these as glibc and Linux do, so gnulib need not stand in.
for check in fchmodat_works fchownat_empty_filename_works fchownat_nofollow_works \
    fcntl_f_dupfd_cloexec fclose_stdin fflush_stdin fnmatch_gnu fnmatch_posix free_preserves_errno \
    freopen_works_on_closed futimens_works futimesat_works getopt_gnu getopt_long_gnu getopt_posix \
    mbrtoc32_empty_input mbrtoc32_utf8_locale_works mbrtowc_empty_input memchr_works perror_works \
    posix_memalign_works printf_directive_a printf_directive_n printf_infinite_long_double \
    re_compile_pattern_working strcasestr_linear strcasestr_works_always strstr_linear \
    strstr_works_always strtod_works strtol_works strtold_works strtoll_works strtoul_works \
    strtoull_works unlink_busy_text working_getdelim working_mktime working_utimes; do
    eval "gl_cv_func_$check=yes"
done
ac_cv_func_fork_works=yes
ac_cv_func_strcoll_works=yes
ac_cv_sys_long_file_names=yes
am_cv_func_working_getline=yes
gl_cv_double_slash_root=no
gl_cv_header_working_fcntl_h=yes
gl_cv_pipe_link_count_max=1
gl_cv_pipes_are_fifos=yes

# gnulib's getcwd then finds a path that is too long for the kernel, as glibc's does.
gl_cv_func_getcwd_path_max='no, but it is partly working'

# These locales serve only gnulib's tests.
for locale in ar en_utf8 fr fr_utf8 ja tr_utf8 zh_CN; do
    eval "gt_cv_locale_$locale=none"
done
