function inner() {
  return inner.caller.name;
}
(function outer() {
  console.log(inner());
})();
