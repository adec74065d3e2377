import { createContext, useContext } from "./view.js";

export const Session = createContext(null);

export function useUser() {
  return useContext(Session)?.user ?? { read_only: true };
}
