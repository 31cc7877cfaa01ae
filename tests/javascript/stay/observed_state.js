const state = new Proxy({ count: 0 }, {
  set(target, key, value) {
    console.log(`${key}: ${target[key]} -> ${value}`);
    return Reflect.set(target, key, value);
  },
});
state.count++;
state.name ??= "first";
console.log({ ...state }, JSON.stringify(state));
