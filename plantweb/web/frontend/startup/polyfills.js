// Streamlit's bundle calls iterator helpers without a feature test, and Safari 17.0 lacks them.
(() => {
  function defineMissing(target, methods) {
    for (const [name, value] of Object.entries(methods)) {
      if (!(name in target)) Object.defineProperty(target, name, { value, writable: true, configurable: true });
    }
  }

  // Iterator helpers: Safari 18.4, Chrome 122, Firefox 131. Leaving a for-of loop early closes the source iterator.
  defineMissing(Object.getPrototypeOf(Object.getPrototypeOf([].values())), {
    *map(callback) {
      let index = 0;
      for (const value of this) yield callback(value, index++);
    },
    *filter(predicate) {
      let index = 0;
      for (const value of this) if (predicate(value, index++)) yield value;
    },
    *flatMap(callback) {
      for (const values of this.map(callback)) yield* values;
    },
    *take(count) {
      if (count < 1) return void this.return?.();
      for (const value of this) {
        yield value;
        if (--count < 1) return;
      }
    },
    drop(count) {
      return this.filter((_, index) => index >= Math.trunc(count));
    },
    toArray() {
      return [...this];
    },
    forEach(callback) {
      let index = 0;
      for (const value of this) callback(value, index++);
    },
    reduce(...parameters) {
      return [...this].reduce(...parameters);
    },
    find(predicate) {
      for (const value of this.filter(predicate)) return value;
    },
    some(predicate) {
      return this.map(predicate).find(Boolean) !== undefined;
    },
    every(predicate) {
      return !this.some((value, index) => !predicate(value, index));
    },
  });
})();
