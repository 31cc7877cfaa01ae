// The rerun is given the same readings of the clock, and must take as long over them.
setTimeout(() => console.log("set first"), 60);
for (const end = Date.now() + 100; Date.now() < end; );
setTimeout(() => console.log("set second", typeof Intl), 0);
