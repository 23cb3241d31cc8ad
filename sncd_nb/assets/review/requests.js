/** @file Matches Python's responses to the requests that await them. */

export class RequestChannel {
  #resolvers = new Map();
  #send;

  /** @param {(text: string) => void} send Carries a request to Python. */
  constructor(send) {
    this.#send = send;
  }

  /**
   * @param {object} request
   * @returns {Promise<object>} The response, which has `error` if the request failed.
   */
  request(request) {
    // Several views of one widget receive each other's responses, so a counter would not be unique.
    const id = Math.random();
    return new Promise((resolve) => {
      this.#resolvers.set(id, resolve);
      this.#send(JSON.stringify({ id, ...request }));
    });
  }

  /** @param {string} text A response. */
  receive(text) {
    const response = JSON.parse(text);
    this.#resolvers.get(response.id)?.(response);
    this.#resolvers.delete(response.id);
  }

  /** @param {string} error Becomes the response of every open request. */
  failAll(error) {
    for (const resolve of this.#resolvers.values()) resolve({ error });
    this.#resolvers.clear();
  }
}
