export const area = ({ width, height }) => width * height;
export default await Promise.resolve("shapes are ready");
export let calls = 0;
export const count = () => ++calls;
