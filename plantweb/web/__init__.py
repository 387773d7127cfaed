"""The web app: server, authentication, HTTP routes and Streamlit widgets."""
