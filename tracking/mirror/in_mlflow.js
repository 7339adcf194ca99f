// Runs in MLflow's own pages, before MLflow does. It uses the settings that MLflow 3.18 keeps in local storage.
(() => {
  const setUnlessChosen = (key, value) => {
    if (localStorage.getItem(key) === null) localStorage.setItem(key, JSON.stringify(value));
  };

  // MLflow applies a saved view only while the address has no filter, and then puts one there itself. Reload and Back
  // would lose the view's columns and charts, so they are stored as the experiment's own.
  const keepView = () => {
    const [, id, query] = location.hash.match(/^#\/experiments\/(\d+)\/runs\?(.*)/) ?? [];
    const key = new URLSearchParams(query).get("viewStateShareKey");
    if (!key) return;
    const request = new XMLHttpRequest();
    request.open("GET", `/ajax-api/2.0/mlflow/experiments/get?experiment_id=${id}`, false); // MLflow must wait for it
    request.send();
    const { name, tags } = JSON.parse(request.responseText).experiment ?? {};
    const view = tags?.find((tag) => tag.key === `mlflow.sharedViewState.${key}`);
    const state = name?.startsWith("effortgate/") && view && JSON.parse(view.value).state;
    if (state && state.startsWith("{")) {
      localStorage.setItem(`MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`, state);
    }
  };

  addEventListener("DOMContentLoaded", () => {
    const link = Object.assign(document.createElement("a"), { href: "/effortgate", textContent: "← effortgate overview" });
    link.style.cssText = `position: fixed; bottom: 14px; left: 50%; transform: translateX(-50%); z-index: 900;
      padding: 6px 16px; border-radius: 20px; background: #2456b3; color: #fff; font: 600 13px system-ui, sans-serif;
      box-shadow: 0 1px 6px #0005`;
    document.body.append(link);
  });
  addEventListener("popstate", keepView);
  setUnlessChosen("mlflow.workflowType_v1", "machine_learning");
  setUnlessChosen("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", true);
  keepView();
})();
