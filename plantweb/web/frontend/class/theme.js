// Use the app's theme: the one chosen in its menu, which Streamlit stores for the start page, or else the system's.
{
  let chosenTheme = null;
  try {
    chosenTheme = JSON.parse(localStorage.getItem("stActiveTheme-/-v2"));
  } catch {
    // The browser blocks storage.
  }
  const systemQuery = matchMedia("(prefers-color-scheme: dark)");
  const applyTheme = () => {
    const isDark = chosenTheme === "Dark" || (chosenTheme !== "Light" && systemQuery.matches);
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
  };
  applyTheme();
  systemQuery.onchange = applyTheme;
}
