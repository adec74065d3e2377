// Light or dark: the system's choice, until the user makes their own.

import { useLayoutEffect, useState } from "./view.js";

const KEY = "downwind-theme";

export function useTheme() {
  const [chosen, choose] = useState(() => localStorage.getItem(KEY));
  const theme = chosen ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = chosen ?? "";
  }, [chosen]);
  function toggle() {
    localStorage.setItem(KEY, theme === "dark" ? "light" : "dark");
    choose(localStorage.getItem(KEY));
  }
  return [theme, toggle];
}
