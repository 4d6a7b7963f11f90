// What one plugin, or one of its children, has to undo.

/** @typedef {() => unknown} Undo */

export class Scope {
  /** @type {Set<Undo>} */
  #undos = new Set();
  #isOver = false;

  checkOpen() {
    if (this.#isOver) throw new Error("this plugin has been disposed");
  }

  /**
   * Gives a function that undoes it early. Either way it is undone once.
   * @param {Undo} undo
   * @returns {Undo}
   */
  add(undo) {
    const once = () => (this.#undos.delete(once) ? undo() : undefined);
    this.#undos.add(once);
    // What finished setting up after the end is undone at once.
    if (this.#isOver) once();
    return once;
  }

  /**
   * Takes in what a Cordis effect may give: an undo, or a promise or a sequence of them.
   * @param {any} result
   * @returns {Promise<void> | void}
   */
  adopt(result) {
    if (typeof result === "function") this.add(result);
    else if (typeof result !== "object" || result === null) return;
    else if (result instanceof Promise) return result.then((undo) => this.adopt(undo));
    else if (Symbol.iterator in result) for (const undo of result) this.adopt(undo);
    else if (Symbol.asyncIterator in result) return this.#adoptEach(result);
  }

  /** @param {AsyncIterable<unknown>} undos */
  async #adoptEach(undos) {
    for await (const undo of undos) this.adopt(undo);
  }

  /** Undoes all, newest first, and then throws what failed. */
  async dispose() {
    this.#isOver = true;
    const errors = [];
    for (const undo of [...this.#undos].reverse()) {
      try {
        const undoing = undo();
        if (undoing instanceof Promise) await undoing;
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 1) throw new AggregateError(errors, errors.join("; "));
    if (errors.length > 0) throw errors[0];
  }
}
