function debounce(action, delay) {
  let timer;
  return (...args) => {
    clearTimeout(timer);
    timer = setTimeout(action, delay, ...args);
  };
}
const began = Date.now();
["a", "ab", "abc"].forEach(debounce((text) => console.log(text, Date.now() - began >= 19), 20));
